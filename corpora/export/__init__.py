"""What leaves the package in another shape: publications on the Hub, prompt triples and eval files."""
