"""Files, processes and the network, made safe against interruption."""
