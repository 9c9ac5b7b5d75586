# CMake builds tarn; these targets install what is missing and then call the right tool.
#
#   make run         build, and start a node with sample traffic
#   make test        unit tests under sanitizers, then integration tests  (PYTEST_FLAGS='-k fetch')
#   make test-s3     the quick tests on a real S3 server, which micromamba installs
#   make test-databases  the quick tests that follow real databases
#   make test-console    the quick tests of the console, in headless Chromium
#   make test-full   all of those, the slow ones with JVMs, the suite again on S3, and a build of the benchmarks
#   make test-tsan   the concurrent tests, on a node built with ThreadSanitizer; part of test-full
#   make fuzz        run each fuzz target, with clang                     (TARGETS='kafka load' SECONDS=600)
#   make test-librdkafka  librdkafka's own tests, against tarn and Apache Kafka (TEST_FLAGS=--help)
#   make simulate    run the node through seeded faults                   (SEEDS=10000 FIRST=1)
#   make simulate-syncs  show that the simulation fails without any one sync
#   make upgrade-archive  add a data folder of this build to the upgrade tests
#   make lint        formatting, static analysis and the order of the folders
#   make format      fix formatting
#   make bench       compare with Kafka and Connect                       (BENCH_FLAGS='--records 1000000')
#   make bench-live  measure reads of uncommitted records
#   make bench-keyed compare keyed tables with Flink and RocksDB          (BENCH_FLAGS=--help)
#   make bench-flows compare pipelines and views with Flink SQL          (BENCH_FLAGS=--help)
#   make bench-formats   compare the ingest of JSON, Avro and Protobuf    (BENCH_FLAGS=--help)
#   make bench-tpch  run TPC-H through `tarn sql`, beside DuckDB         (BENCH_FLAGS=--help)
#   make bench-planning  plan queries over 100,000 files, beside PyIceberg
#   make bench-maintenance  measure compaction, beside Spark's           (BENCH_FLAGS=--help)
#   make bench-history   read a topic from the store and from its table  (BENCH_FLAGS=--help)
#   make bench-mirror    copy a backlog from Kafka                       (BENCH_FLAGS=--help)
#   make bench-cdc       follow a database, beside Debezium              (BENCH_FLAGS=--help)
#   make bench-streams   compare a plain stream with Apache Kafka        (BENCH_FLAGS=--help)
#   make bench-storage   measure tables on S3, with a delay for each request (BENCH_FLAGS=--help)
#   make bench-crowd     run 4,000 tables and 2,000 connections, then kill -9 (BENCH_FLAGS=--help)
#   make soak        an hour of mixed work, which must stay level        (BENCH_FLAGS=--help)
#   make install     install under PREFIX
#   make deb         make a Debian package, in build/

PREFIX ?= /usr/local
VENV := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tarn/venv/bin
# The tests wait about as much as they compute.
PYTEST := $(VENV)/pytest --numprocesses $(shell expr $$(nproc) + 1) --maxprocesses 8 --dist worksteal
S3_SAMPLE := keyed outside_keyed catalog_names
THREADED_TESTS := storage_store_test storage_cache_test workers_workers_test
C_FILES = $(shell find src tests bench -name '*.[ch]' -o -name '*.cc')

.PHONY: build run test test-s3 test-databases test-console test-full test-unit lint format bench-programs bench bench-live bench-keyed
.PHONY: bench-formats bench-planning bench-maintenance bench-storage bench-history bench-mirror bench-streams
.PHONY: simulate simulate-syncs bench-crowd soak
.PHONY: bench-cdc bench-flows bench-tpch test-librdkafka test-tsan fuzz install deb clean
.PHONY: upgrade-archive
.NOTPARALLEL:

build:
	@scripts/install-deps apt-build
	@test -f build/build.ninja || cmake -S . -B build -G Ninja
	cmake --build build --target tarn

run: build
	build/tarn demo

test-unit:
	@scripts/install-deps apt-build apt-test
	cmake -S . -B build/sanitize -G Ninja -DTARN_SANITIZE=ON
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --output-on-failure --no-tests=error --parallel 2

test: build test-unit
	@scripts/install-deps apt-python pip-test maven-kafka-tools
	$(PYTEST) -m "not slow and not s3 and not database and not console" $(PYTEST_FLAGS)

test-s3: build
	@scripts/install-deps apt-python pip-test conda-s3
	$(PYTEST) -m "s3 and not slow" $(PYTEST_FLAGS)
	$(PYTEST) --on-s3 -m "not slow" $(S3_SAMPLE:%=tests/integration/test_%.py)

test-databases: build
	@scripts/install-deps apt-python pip-test apt-postgres apt-mariadb conda-mysql
	$(PYTEST) -m "database and not slow" $(PYTEST_FLAGS)

# They share one browser and one node.
test-console: build
	@scripts/install-deps apt-test apt-python pip-test apt-postgres apt-console
	$(VENV)/pytest tests/console -m "not slow" $(PYTEST_FLAGS)

# Slow tests run one at a time: they measure, or start a JVM that takes every core.
test-full: test test-s3 test-databases test-console test-tsan bench-programs
	@scripts/install-deps apt-jdk pip-full maven-spark maven-rest-kit maven-rest-server maven-hive maven-kafka maven-flink maven-flink-iceberg
	@scripts/install-deps maven-kafka-streams maven-connect-file maven-spark-kafka maven-jdbc conda-trino conda-go
	@scripts/install-deps apt-package apt-package-test apt-prometheus
	$(VENV)/pytest -m slow $(PYTEST_FLAGS)
	$(PYTEST) --on-s3 -m "not slow" tests/integration $(PYTEST_FLAGS)
	$(VENV)/pytest --on-s3 -m slow tests/integration $(PYTEST_FLAGS)

SEEDS ?= 10000
FIRST ?= 1

simulate: build
	cmake --build build --target simulation
	build/simulation --seeds $(SEEDS) --first $(FIRST)

simulate-syncs: build
	@scripts/install-deps apt-python
	python3 tests/simulation/drop_syncs.py

test-tsan:
	@scripts/install-deps apt-build apt-test apt-python pip-test conda-s3
	cmake -S . -B build/tsan -G Ninja -DTARN_TSAN=ON
	cmake --build build/tsan --target tarn $(THREADED_TESTS)
	for test in $(THREADED_TESTS); do tests/tsan/run build/tsan build/tsan/tests/unit/$$test || exit; done
	tests/tsan/run build/tsan $(PYTEST) -m "not slow and not database" @tests/tsan/tests.txt $(PYTEST_FLAGS)

fuzz:
	@scripts/install-deps apt-build apt-fuzz apt-python
	CC=clang CXX=clang++ cmake -S . -B build/fuzz -G Ninja -DTARN_SANITIZE=ON -DTARN_FUZZ=ON
	cmake --build build/fuzz --target fuzzer
	PYTHONPATH=tests python3 -m fuzz.run build/fuzz/tests/fuzz/fuzzer $(TARGETS) $(SECONDS:%=--seconds %)

upgrade-archive: build
	@scripts/install-deps apt-python pip-test apt-postgres
	PYTHONPATH=tests $(VENV)/python -m upgrade.make

test-librdkafka: build
	@scripts/install-deps apt-python apt-jdk apt-librdkafka pip-test maven-kafka maven-kafka-tools source-librdkafka
	unshare -rn sh -c 'ip link set lo up && exec "$$@"' - $(VENV)/python tests/librdkafka.py $(TEST_FLAGS)

lint:
	@scripts/install-deps apt-build apt-test apt-bench apt-lint apt-python pip-test pip-lint
	@clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/python scripts/check_layers.py
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	scripts/console lint
	shellcheck .ci/run $$(grep -lsE '^#!.*sh$$' scripts/*) examples/*/*.sh tests/tsan/run packaging/debian/p*
	cmake -S . -B build/lint -G Ninja -DTARN_BENCH=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
	find src bench -name '*.c' | xargs -n 4 -P $$(nproc) clang-tidy --quiet -p build/lint

format:
	@scripts/install-deps apt-lint apt-python pip-lint
	@clang-format -i $(C_FILES)
	$(VENV)/ruff check --select I --fix
	$(VENV)/ruff format
	scripts/console format

bench-programs: build
	@scripts/install-deps apt-bench apt-python pip-test
	cmake -S . -B build -DTARN_BENCH=ON
	cmake --build build --target bench_programs

bench: bench-programs
	@scripts/install-deps maven-kafka maven-bench-sink
	PYTHONPATH=tests $(VENV)/python bench/run.py $(BENCH_FLAGS)

bench-live: bench-programs
	PYTHONPATH=tests $(VENV)/python bench/live.py $(BENCH_FLAGS)

bench-formats: bench-programs
	PYTHONPATH=tests $(VENV)/python bench/formats.py $(BENCH_FLAGS)

bench-keyed: bench-programs
	@scripts/install-deps apt-jdk pip-full maven-spark maven-kafka maven-flink maven-flink-iceberg
	PYTHONPATH=tests:bench $(VENV)/python -m keyed $(BENCH_FLAGS)

bench-flows: bench-programs
	@scripts/install-deps apt-jdk maven-kafka maven-flink
	PYTHONPATH=tests:bench $(VENV)/python -m flows $(BENCH_FLAGS)

bench-cdc: build
	@scripts/install-deps apt-jdk apt-python apt-postgres pip-test maven-kafka maven-debezium
	@scripts/install-deps $(if $(findstring mysql,$(BENCH_FLAGS)),conda-mysql)
	PYTHONPATH=tests:bench $(VENV)/python -m cdc $(BENCH_FLAGS)

bench-streams: build
	@scripts/install-deps apt-jdk apt-python pip-test maven-kafka maven-kafka-tools
	PYTHONPATH=tests $(VENV)/python bench/streams.py $(BENCH_FLAGS)

bench-tpch: build
	@scripts/install-deps apt-python pip-test wheel-tpch
	PYTHONPATH=tests:$(VENV)/../../wheels/tpch $(VENV)/python bench/tpch.py $(BENCH_FLAGS)

bench-planning: build
	@scripts/install-deps apt-python pip-test
	PYTHONPATH=tests $(VENV)/python bench/planning.py $(BENCH_FLAGS)

bench-maintenance: bench-programs
	@scripts/install-deps apt-jdk pip-full maven-spark
	PYTHONPATH=tests:bench $(VENV)/python -m maintenance $(BENCH_FLAGS)

bench-history: bench-programs
	@scripts/install-deps maven-kafka maven-bench-sink
	PYTHONPATH=tests $(VENV)/python bench/history.py $(BENCH_FLAGS)

bench-mirror: bench-programs
	@scripts/install-deps maven-kafka
	PYTHONPATH=tests $(VENV)/python bench/mirror.py $(BENCH_FLAGS)

bench-storage: bench-programs
	@scripts/install-deps conda-s3
	PYTHONPATH=tests:bench $(VENV)/python -m storage $(BENCH_FLAGS)

bench-crowd: bench-programs
	PYTHONPATH=tests:bench $(VENV)/python -m crowd $(BENCH_FLAGS)

soak: bench-programs
	PYTHONPATH=tests:bench $(VENV)/python -m soak $(BENCH_FLAGS)

install: build
	cmake --install build --prefix "$(PREFIX)"

deb: build
	@scripts/install-deps apt-package
	scripts/make-deb build

clean:
	rm -rf build
