# The soak's clients.
bench_program(paced paced.c PkgConfig::rdkafka)
bench_program(members members.c PkgConfig::rdkafka)
