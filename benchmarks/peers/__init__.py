"""What jaxpool is compared with."""
