// The members of /api/v1's answers that several pages use. openapi.json describes them all.

export interface Trouble {
  message: string;
  hint?: string;
}

export type Kind = "append" | "keyed" | "stream" | "view" | "changelog" | "dead_letters";

export interface Directory {
  entries: { name: string; kind: Kind }[];
}

export interface Me {
  user: string | null;
  auth: boolean;
}

export interface NodeFacts {
  version: string;
  kafka: string;
  pg_port: number | null;
}

export interface Column {
  name: string;
  type: string;
  committed?: boolean;
}

/** A plain stream has only `name`, `plain`, `partitions` and `records`. */
export interface Summary {
  name: string;
  partitions: number;
  plain?: boolean;
  records?: number;
  rows?: number;
  uncommitted_rows?: number;
  files?: number;
  bytes?: number;
  commit_lag_ms?: number;
  held_ms?: number;
  key?: string[] | null;
  error?: Trouble | null;
  warning?: Trouble | null;
  dead_letters?: Record<string, number>;
}

export interface Stream extends Summary {
  offsets: { partition: number; start: number; end: number }[];
  settings: Record<string, { value: string; source: string }>;
}

export interface Spread {
  min: number;
  median: number;
  max: number;
}

export interface Readiness {
  ready_ms: number | null;
  late_rows: number;
  partitions: { name: string; state: string; rows: number; late_rows: number }[];
}

export interface Table extends Stream {
  namespace: string;
  table: string;
  location: string;
  columns?: Column[];
  changelog?: string | null;
  partition_by?: string;
  snapshots?: number;
  delete_files?: number;
  delete_ratio?: number;
  old_spec_files?: number;
  file_bytes?: Spread | null;
  partition_sizes?: { count: number; rows: Spread; bytes: Spread; largest: string; skew: number } | null;
  rescued?: Record<string, number>;
  watermark?: { ms: number | null } | null;
  readiness?: Readiness | null;
  advice?: { kind: string; message: string; command: string | null }[];
  maintenance: Job | null;
}

export interface View {
  kind: "view";
  name: string;
  sql: string;
  columns: Column[];
  reads: string[] | null;
}

export interface CopiedTable extends Partial<Trouble> {
  source: string;
  table: string;
  state: string;
  copied_rows?: number;
  row_estimate?: number;
}

export interface CheckFailure {
  rows: number;
  partition?: string | null;
  at_ms: number;
}

export interface Job {
  name: string;
  kind: string;
  state: string;
  paused: boolean;
  task: string | null;
  lag_ms: number;
  last_error: (Trouble & { at_ms: number }) | null;
  last_work: { task: string; summary: string; at_ms: number } | null;
  details?: {
    definition?: { sql?: string; to?: string; sources?: string[]; brokers?: string } | null;
    inputs?: string[] | null;
    outputs?: string[];
    lag_records?: number | null;
    needs_rerun?: boolean;
    tables?: CopiedTable[];
    counts?: Record<string, number> | null;
    check?: { runs: number; failures: number; last_failure: CheckFailure | null; holding: CheckFailure[] };
  };
}
