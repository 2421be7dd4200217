"""What use teaches routing. Only a host or an operator teaches a whole agent, and nothing crosses to another agent."""
