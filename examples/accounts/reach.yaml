server: {public_url: "${APP_URL:-http://127.0.0.1:8000}/reach"}
credentials:
  gitea:
    user_oauth:
      issuer: ${GITEA_URL}            # or authorize_url and token_url
      client_id: ${CLIENT_ID}
      client_secret: ${CLIENT_SECRET}
      scope: [read:user, read:repository]
      return_url: ${APP_URL:-http://127.0.0.1:8000}/connected
tools:
  my_repositories:
    description: List the user's own repositories.
    http: {url: "${GITEA_URL}/api/v1/user/repos", credential: gitea}
agents:
  assistant: {grants: [{tools: [my_repositories]}]}
