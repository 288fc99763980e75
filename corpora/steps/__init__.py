"""Steps: rules, built-in cleaning steps and users' own functions, and the chain that runs them in order."""
