"""What every layer shares: geometry, dtypes and small array operations."""
