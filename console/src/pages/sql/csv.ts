// RFC 4180, as `tarn sql --output csv` writes it: null is nothing, and numbers keep every digit.
import { ApiError } from "../../lib/api";
import { spell, type Value } from "../../lib/json";
import type { Draft } from "./draft";
import { type Result, stream } from "./query";

const CHARACTERS_MAX = 256 << 20;

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function field(value: Value) {
  if (value === null) return "";
  const text = typeof value === "string" && /^(\s*[=+\-@]|[\t\r])/.test(value) ? `'${value}` : spell(value);
  // A spreadsheet may also split at a semicolon or a tab.
  return text === "" || /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const line = (values: Value[]) => `${values.map(field).join(",")}\r\n`;

async function fetchLines(draft: Draft, signal: AbortSignal) {
  const lines: string[] = [];
  let size = 0;
  const isWhole = await stream(draft, signal, {
    columns: (columns) => lines.push(line(columns.map(({ name }) => name))),
    row: (row, characters) => {
      lines.push(line(row));
      size += characters;
      return size <= CHARACTERS_MAX;
    },
  });
  if (isWhole) return lines;
  throw new ApiError("the result is larger than 256 MiB", "Save it with `tarn sql --output csv`.");
}

/** Saves all rows: a query that has more than were shown runs again. Gives their number. */
export async function downloadCsv(draft: Draft, result: Result, signal: AbortSignal) {
  const lines = result.isWhole
    ? [result.columns.map(({ name }) => name), ...result.rows].map(line)
    : await fetchLines(draft, signal);
  const anchor = document.createElement("a");
  // Without the byte order mark, Excel does not read UTF-8.
  anchor.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  anchor.download = "result.csv";
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
  return lines.length - 1;
}
