"""What a primitive becomes on each platform. Start at rule.py."""
