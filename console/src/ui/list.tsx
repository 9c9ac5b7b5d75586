// Tables of any length, a page at a time.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../lib/format";

export interface ListColumn<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** "number" aligns right, "wide" takes the spare room, and "code" is monospaced. */
  look?: string;
}

export function usePage<T>(rows: T[], size: number) {
  const [wanted, turn] = useState(0);
  const last = Math.max(0, Math.ceil(rows.length / size) - 1);
  const page = Math.min(wanted, last);
  const first = page * size;
  const shown = rows.slice(first, first + size);
  const pager = last > 0 && (
    <nav class="pager" aria-label="Pages">
      <span>
        {count(first + 1)}–{count(first + shown.length)} of {count(rows.length)}
      </span>
      <button type="button" disabled={page === 0} onClick={() => turn(page - 1)}>
        Previous
      </button>
      <button type="button" disabled={page === last} onClick={() => turn(page + 1)}>
        Next
      </button>
    </nav>
  );
  return { shown, first, pager };
}

interface ListProps<T> {
  rows: T[];
  columns: ListColumn<T>[];
  /** Needed where rows move and hold controls, so that the focus stays with its row. */
  keyOf?: (row: T) => string;
  pageSize?: number;
}

export function List<T>({ rows, columns, keyOf, pageSize = 50 }: ListProps<T>) {
  const { shown, pager } = usePage(rows, pageSize);
  return (
    <>
      <div class="scroll">
        <table class="list">
          <thead>
            <tr>
              {columns.map(({ title, look }) => (
                <th key={title} scope="col" class={look}>
                  {title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, index) => (
              <tr key={keyOf?.(row) ?? index}>
                {columns.map(({ title, look, cell }) => (
                  <td key={title} class={look}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pager}
    </>
  );
}
