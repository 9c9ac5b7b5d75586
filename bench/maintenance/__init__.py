"""The benchmark of maintenance: python -m maintenance."""
