export interface GroupSummary {
  name: string;
  state: string;
  member_count: number;
  topics: string[];
  lag: number;
  committed_ms: number | null;
}

export interface Group extends GroupSummary {
  members: { id: string; client_id: string; host: string }[];
  offsets: {
    topic: string;
    partition: number;
    offset: number;
    end: number;
    lag: number;
    committed_ms: number;
  }[];
}
