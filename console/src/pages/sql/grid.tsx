import { count } from "../../lib/format";
import { spell, type Value } from "../../lib/json";
import { usePage } from "../../ui/list";
import { isNumeric, type Result } from "./query";

const CELLS_ON_A_PAGE = 5000;
const CELL_CHARACTERS = 2000;

function Cell({ value, look }: { value: Value; look?: string }) {
  const text = value === null ? "null" : spell(value);
  const shown = text.length > CELL_CHARACTERS ? `${text.slice(0, CELL_CHARACTERS)}…` : text;
  return (
    <td class={`${look ?? ""}${value === null ? " null" : ""}`} title={shown.length > 40 ? shown : undefined}>
      {shown}
    </td>
  );
}

export function Grid({ result: { columns, rows } }: { result: Result }) {
  const { shown, first, pager } = usePage(
    rows,
    Math.max(5, Math.min(200, Math.floor(CELLS_ON_A_PAGE / columns.length))),
  );
  const looks = columns.map((column) => (isNumeric(column) ? "number" : undefined));
  return (
    <>
      <div key={first} class="scroll grid">
        <table class="list">
          <thead>
            <tr>
              <td />
              {columns.map(({ name, type }, index) => (
                <th key={index} scope="col" class={looks[index]} title={type}>
                  {name}
                  <small>{type.toLowerCase()}</small>
                </th>
              ))}
              <td class="wide" />
            </tr>
          </thead>
          <tbody>
            {shown.map((row, at) => (
              <tr key={at}>
                <th scope="row">{count(first + at + 1)}</th>
                {row.map((value, index) => (
                  <Cell key={index} value={value} look={looks[index]} />
                ))}
                <td />
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pager}
    </>
  );
}
