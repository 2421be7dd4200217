"""What each agent's own use teaches. Nothing here crosses from one agent to another."""
