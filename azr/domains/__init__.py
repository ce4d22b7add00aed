"""Self-play domains beside Python. They use only azr's public names, so they can be copied."""
