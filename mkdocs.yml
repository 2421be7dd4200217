# `make docs` builds the manual into site/. A broken link, anchor or docstring reference fails the build.
site_name: Agent-Reach
strict: true
# Pages then also open from the disk, with no server.
use_directory_urls: false
exclude_docs: hooks/
not_in_nav: repository/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.tabs, search.highlight]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docs/hooks/reference.py
  - docs/hooks/repository.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_options: {warn_missing_types: false}

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc:
      permalink: true
      # These are the anchors that GitHub makes, so one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Start:
      - index.md
      - quickstart.md
      - glossary.md
      - troubleshooting.md
  - Guides:
      - guides/coding-agents.md
      - guides/first-agent.md
      - guides/large-api.md
      - guides/database.md
      - guides/users-and-tenants.md
      - guides/approvals-and-injection.md
      - guides/testing.md
      - guides/production.md
  - Topics:
      - Connect: [configuration.md, python.md, frameworks.md, mcp.md, rest.md, cli.md]
      - Guard: [access.md, identity.md, tenants.md, arguments.md, credentials.md, secrets.md, reliability.md, security.md]
      - Run: [routing.md, asking.md, results.md, pages-and-files.md, plans.md, scripts.md, tasks.md, agents.md]
      - Operate: [operating.md, replicas.md, registry.md, console.md, audit.md, observability.md, limits.md]
  - Adapters:
      - adapters/http.md
      - adapters/openapi.md
      - adapters/mcp.md
      - adapters/sql.md
      - adapters/graphql.md
      - adapters/grpc.md
      - adapters/soap.md
      - adapters/websocket.md
      - adapters/command.md
      - adapters/ssh.md
  - Reference:
      - reference/config.md
      - reference/python.md
      - reference/cli.md
      - reference/rest.md
      - reference/behaviour.md
  - Project:
      - benchmarks.md
      - architecture.md
      - contributing.md
      - changelog.md
  - 中文:
      - zh/index.md
      - zh/quickstart.md
      - zh/coding-agents.md
