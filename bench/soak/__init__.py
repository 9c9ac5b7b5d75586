"""A long run of mixed work, which must stay level and lose nothing."""
