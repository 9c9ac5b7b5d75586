// Turns the wizard's answers into the body of PUT cdc/NAME.
import { call, path } from "../../lib/api";
import { literalGlob } from "../../lib/quote";
import type { Trouble } from "../../lib/types";

export interface Connection {
  system: "postgres" | "mysql";
  host: string;
  port: string;
  database: string;
  user: string;
  password: string;
  sslmode: string;
  name: string;
}

export const PORTS = { postgres: "5432", mysql: "3306" };

/** One with a `message` cannot be followed as it is. A column with a null type is left out. */
export interface PlannedTable extends Partial<Trouble> {
  source: string;
  table: string;
  row_estimate: number;
  columns: { name: string; source_type?: string; type: string | null }[];
  key?: string[];
  partition_by?: string;
  caution?: Trouble;
}

export interface Plan {
  result: string;
  tables: PlannedTable[];
  obstacles: Trouble[];
}

/** Where the user wants other than what the node proposes. */
export interface Shaping {
  key?: string[];
  omit?: string[];
  partition?: string;
}

export interface Choices {
  picked: string[];
  /** Whether tables that are made later are followed too. */
  followsNew: boolean;
  shapes: Record<string, Shaping | undefined>;
}

function urlOf({ system, host, port, database, user, password, sslmode }: Connection) {
  const login = encodeURIComponent(user) + (password && `:${encodeURIComponent(password)}`);
  const name = host.trim();
  const address = `${name.includes(":") && !name.startsWith("[") ? `[${name}]` : name}:${port.trim() || PORTS[system]}`;
  return `${system}://${login}@${address}/${encodeURIComponent(database)}?sslmode=${sslmode}`;
}

/** The node has no escape for a rule's own punctuation, so there a column's name matches any character. */
const columnGlob = (name: string) => literalGlob(name).replaceAll(".", "?");

export function rulesOf(all: PlannedTable[], { picked, followsNew, shapes }: Choices) {
  const chosen = new Set(picked);
  const each = (rules: (glob: string, shape: Shaping) => string[]) =>
    picked.flatMap((source) => rules(literalGlob(source), shapes[source] ?? {}));
  return {
    tables: followsNew ? [] : picked.map(literalGlob),
    exclude: followsNew ? all.flatMap(({ source }) => (chosen.has(source) ? [] : literalGlob(source))) : [],
    key: each((glob, { key }) => (key?.length ? [`${glob}=${key.join()}`] : [])),
    omit: each((glob, { omit = [] }) => omit.map((column) => `${glob}.${columnGlob(column)}`)),
    partition: each((glob, { partition }) =>
      partition === undefined ? [] : [`${glob}=${partition.trim() || "none"}`],
    ),
  };
}

export const define = (connection: Connection, more: object, signal?: AbortSignal) =>
  call<Plan>("PUT", path`cdc/${connection.name}`, { sources: [urlOf(connection)], ...more }, signal);
