"""What is measured on a CPU. sections.py lists it all."""
