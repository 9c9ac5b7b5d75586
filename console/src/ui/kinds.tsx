// How each kind of table is shown.
import { link } from "../lib/route";
import type { Kind } from "../lib/types";
import { Icon, type IconName } from "./icon";

export const KINDS: Record<Kind, { label: string; icon: IconName }> = {
  append: { label: "Append", icon: "table" },
  keyed: { label: "Keyed", icon: "key" },
  stream: { label: "Plain stream", icon: "stream" },
  view: { label: "View", icon: "view" },
  changelog: { label: "Changelog", icon: "clock" },
  dead_letters: { label: "Dead letters", icon: "alert" },
};

export const isCompanion = (kind: Kind) => kind === "changelog" || kind === "dead_letters";

export function TableLink({ name, kind }: { name: string; kind?: Kind }) {
  return (
    <a class="name" href={link("tables", name)}>
      {kind && <Icon name={KINDS[kind].icon} />}
      {name}
    </a>
  );
}

export function TableLinks({ names, most = 3 }: { names: string[]; most?: number }) {
  return (
    <span class="names">
      {names.slice(0, most).map((name) => (
        <TableLink key={name} name={name} />
      ))}
      {names.length > most && <span class="muted">and {names.length - most} more</span>}
    </span>
  );
}
