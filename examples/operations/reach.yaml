store: memory
routing: {model: none}

sources:
  ops: {python: tools.py, prefix: ""}

agents:
  log_analyst:
    grants:
      - tools: [search_logs, get_settings, config_agent]
  config_agent:
    grants:
      - tools: [get_settings, restart_service]
      - tools: [set_setting]
        where: {name: {context: tunable}}
