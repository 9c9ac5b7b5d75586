// Names inside SQL and shell commands.

// The words that DuckDB does not take as a bare name.
const RESERVED = new Set(
  `all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check
  collate collation column concurrently constraint create cross default deferrable desc describe distinct do else
  end except false fetch for foreign freeze from full glob group having ilike in initially inner intersect into is
  isnull join lambda lateral leading left like limit natural not notnull null offset on only or order outer
  overlaps pivot pivot_longer pivot_wider placing positional primary qualify references returning right select semi
  show similar some summarize symmetric table tablesample then to trailing true union unique unpack unpivot using
  variadic verbose when where window with`.split(/\s+/),
);

export const identifier = (name: string) =>
  /^[a-z_]\w*$/i.test(name) && !RESERVED.has(name.toLowerCase()) ? name : `"${name.replaceAll('"', '""')}"`;

/** The topic a.b.c is the table a.b_c. */
export function tableName(topic: string) {
  const [first = "", ...rest] = topic.split(".");
  return rest.length ? `${identifier(first)}.${identifier(rest.join("_"))}` : identifier(first);
}

export const shellWord = (word: string) =>
  /^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/** A glob that matches this name alone. */
export const literalGlob = (name: string) => name.replace(/[\\*?[]/g, "\\$&");
