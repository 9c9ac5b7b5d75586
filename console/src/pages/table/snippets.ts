// What to paste into each client to reach one table. A password is only ever named, as TARN_PASSWORD.
import { shellWord as sh, tableName } from "../../lib/quote";
import type { Me, NodeFacts, Table } from "../../lib/types";

type Site = Me & NodeFacts & { url: string };
/** Each is a title and its lines. */
type Lines = [string, string][];

const SPARK_PACKAGE = "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0";
const SAMPLE = `{"hello": "world"}`;

const py = (text: string | null) => JSON.stringify(text);
const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;
const ticked = (name: string) => `\`${name.replaceAll("`", "``")}\``;
const isTls = ({ url }: Site) => url.startsWith("https:");
const credential = ({ user }: Site) => `${sh(`${user}:`)}"$TARN_PASSWORD"`;

const isWritable = ({ name, settings }: Table) =>
  !/__(changelog|dead_letters)$/.test(name) &&
  !["tarn.cdc", "tarn.mirror", "tarn.flow"].some((at) => settings[at]?.value);

/** The topic that is worth consuming. */
const feed = (table: Table) => (table.settings["tarn.cdc"]?.value && table.changelog) || table.name;

function kafkaSettings(site: Site): [string, string][] {
  if (!site.auth) return isTls(site) ? [["security.protocol", "SSL"]] : [];
  return [
    ["security.protocol", isTls(site) ? "SASL_SSL" : "SASL_PLAINTEXT"],
    ["sasl.mechanism", "SCRAM-SHA-256"],
    ["sasl.username", site.user ?? ""],
  ];
}

function tarn(table: Table, site: Site): Lines {
  const command = (words: string) =>
    `${site.auth ? `TARN_USER=${sh(site.user ?? "")} ` : ""}tarn ${words} --server ${sh(site.url)}`;
  const lines: Lines = [["Follow", command(`tail ${sh(table.name)}`)]];
  if (!table.plain) lines.unshift(["Query", command(`sql ${sh(`FROM ${tableName(table.name)} LIMIT 10`)}`)]);
  if (isWritable(table)) lines.push(["Load a file", command(`load ${sh(table.name)} rows.csv`)]);
  return lines;
}

function kcat(table: Table, site: Site): Lines {
  const flags = kafkaSettings(site).map(([name, value]) => ` \\\n  -X ${sh(`${name}=${value}`)}`);
  const access = flags.join("") + (site.auth ? ` -X sasl.password="$TARN_PASSWORD"` : "");
  const start = `kcat -b ${sh(site.kafka)} -t ${sh(feed(table))}`;
  const lines: Lines = [["Consume the last five", `${start} -C -o -5 -e${access}`]];
  if (isWritable(table)) lines.push(["Produce", `echo ${sh(SAMPLE)} | ${start} -P${access}`]);
  return lines;
}

function python(table: Table, site: Site): Lines {
  const pairs = [["bootstrap.servers", site.kafka] as const, ...kafkaSettings(site)].map(
    ([name, value]) => `${py(name)}: ${py(value)}`,
  );
  if (site.auth) pairs.push(`"sasl.password": os.environ["TARN_PASSWORD"]`);
  const start = (client: string) =>
    `${site.auth ? "import os\n" : ""}from confluent_kafka import ${client}\n\nsettings = {${site.auth ? `\n    ${pairs.join(",\n    ")},\n` : pairs.join(", ")}}\n`;
  const consume = `${start("Consumer")}consumer = Consumer(settings | {"group.id": "example", "auto.offset.reset": "earliest"})
consumer.subscribe([${py(feed(table))}])
print(consumer.poll(30).value())
consumer.close()`;
  const produce = `${start("Producer")}producer = Producer(settings)
producer.produce(${py(table.name)}, '${SAMPLE}')
producer.flush()`;
  return [
    ["Consume, with confluent-kafka", consume],
    ...(isWritable(table) ? [["Produce", produce] as Lines[number]] : []),
  ];
}

function curl(table: Table, site: Site): Lines {
  const start = `curl${site.auth ? ` -u ${credential(site)}` : ""}`;
  const records = `${site.url}/api/v1/tables/${encodeURIComponent(table.name)}/records`;
  const query = JSON.stringify({ query: `FROM ${tableName(table.name)} LIMIT 10` });
  const lines: Lines = [["Read records", `${start} ${sh(`${records}?since=earliest&limit=10`)}`]];
  if (!table.plain) lines.unshift(["Query", `${start} --json ${sh(query)} ${sh(`${site.url}/api/v1/sql`)}`]);
  if (isWritable(table)) lines.push(["Append", `${start} --json ${sh(SAMPLE)} ${sh(records)}`]);
  return lines;
}

function pyiceberg(table: Table, site: Site): Lines {
  const access = site.auth ? `, credential=${py(`${site.user}:`)} + os.environ["TARN_PASSWORD"]` : "";
  const lines = `${site.auth ? "import os\n" : ""}from pyiceberg.catalog import load_catalog

catalog = load_catalog("tarn", uri=${py(site.url)}, warehouse="live"${access})
table = catalog.load_table((${py(table.namespace)}, ${py(table.table)}))
print(table.scan(limit=10).to_arrow())`;
  return [["Read, with every acknowledged record", lines]];
}

function spark(table: Table, site: Site): Lines {
  const settings = [
    "=org.apache.iceberg.spark.SparkCatalog",
    ".type=rest",
    `.uri=${site.url}`,
    ".warehouse=live",
    ".cache-enabled=false",
  ]
    .map((setting) => sh(`spark.sql.catalog.tarn${setting}`))
    .concat(site.auth ? `spark.sql.catalog.tarn.credential=${credential(site)}` : []);
  const query = `SELECT * FROM tarn.${ticked(table.namespace)}.${ticked(table.table)} LIMIT 10`;
  const words = [
    `spark-sql --packages ${SPARK_PACKAGE}`,
    ...settings.map((setting) => `--conf ${setting}`),
    `-e ${sh(query)}`,
  ];
  return [["Spark 4.1", words.join(" \\\n  ")]];
}

function flink(table: Table, site: Site): Lines {
  const options = [
    "'type' = 'iceberg'",
    "'catalog-type' = 'rest'",
    `'uri' = ${literal(site.url)}`,
    "'warehouse' = 'lake'",
  ];
  if (site.auth) options.push(`'credential' = ${literal(`${site.user}:PASSWORD`)}`);
  const query = `SELECT * FROM tarn.${ticked(table.namespace)}.${ticked(table.table)} LIMIT 10;`;
  return [["Flink SQL", `CREATE CATALOG tarn WITH (\n  ${options.join(",\n  ")}\n);\n${query}`]];
}

function trino(table: Table, site: Site): Lines {
  const rest = [`uri=${site.url}`, "warehouse=live"];
  if (site.auth) rest.push("security=OAUTH2", `oauth2.credential=${site.user}:\${ENV:TARN_PASSWORD}`);
  const properties = [
    "connector.name=iceberg",
    "iceberg.catalog.type=rest",
    ...rest.map((line) => `iceberg.rest-catalog.${line}`),
  ];
  const name = table.name.includes(".") ? tableName(table.name) : `default.${tableName(table.name)}`;
  return [
    ["etc/catalog/tarn.properties", properties.join("\n")],
    ["Query", `SELECT * FROM tarn.${name} LIMIT 10;`],
  ];
}

function postgres(table: Table, site: Site): Lines {
  const address = `${new URL(site.url).hostname}:${site.pg_port}/tarn`;
  const user = encodeURIComponent(site.auth ? (site.user ?? "") : "tarn");
  const query = `SELECT * FROM ${tableName(table.name)} LIMIT 10`;
  return [
    [
      "Query",
      `${site.auth ? 'PGPASSWORD="$TARN_PASSWORD" ' : ""}psql ${sh(`postgres://${user}@${address}`)} -c ${sh(query)}`,
    ],
    ["URL for JDBC and BI tools", `jdbc:postgresql://${address}?user=${user}`],
  ];
}

export function snippets(table: Table, site: Site): Record<string, Lines> {
  const streaming = { tarn, kcat, Python: python, curl };
  const engines = table.plain
    ? {}
    : {
        ...(site.pg_port && { psql: postgres }),
        PyIceberg: pyiceberg,
        Spark: spark,
        Flink: flink,
        Trino: trino,
      };
  return Object.fromEntries(
    Object.entries({ ...streaming, ...engines }).map(([name, write]) => [name, write(table, site)]),
  );
}
