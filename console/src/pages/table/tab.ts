import type { Table } from "../../lib/types";

export interface TabProps {
  table: Table;
  /** Call after changing the table, to have it described again. */
  changed: () => void;
}
