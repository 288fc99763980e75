"""From conversations to ids and labels: the chat template, the assistant's turns in its text, and their tokens."""
