"""Token files of any format, and builds: the manifest; opening, writing, inspecting, verifying and converting them."""
