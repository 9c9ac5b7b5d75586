// Goes to any page or table by a part of its name.
import { useState } from "preact/hooks";
import { useGet } from "../lib/hooks";
import { link } from "../lib/route";
import type { Directory } from "../lib/types";
import { matcher } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { KINDS } from "../ui/kinds";
import { PLACES } from "./places";

const SHOWN_MAX = 10;

function search(directory: Directory | undefined, text: string) {
  const matches = matcher(text);
  const places = PLACES.map(({ title, icon, segment, key }) => ({
    title,
    icon,
    href: link(segment),
    note: `g ${key}`,
  }));
  const tables = (directory?.entries ?? [])
    .filter(({ name }) => matches(name))
    .sort((a, b) => (text ? a.name.length - b.name.length : 0))
    .slice(0, SHOWN_MAX)
    .map(({ name, kind }) => ({
      title: name,
      icon: KINDS[kind].icon,
      href: link("tables", name),
      note: KINDS[kind].label,
    }));
  return [...places.filter(({ title }) => matches(title)), ...tables].slice(0, SHOWN_MAX);
}

export function Finder({ close }: { close: () => void }) {
  const directory = useGet<Directory>("directory");
  const [text, setText] = useState("");
  const [chosen, choose] = useState(0);
  const found = search(directory.data, text);

  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    const href = found[chosen]?.href;
    if (step !== undefined && href) choose((chosen + step) % found.length);
    else if (event.key === "Enter" && href) {
      close();
      location.hash = href;
    } else return;
    event.preventDefault();
  };

  return (
    <Dialog label="Go to" class="finder" close={close}>
      <input
        type="text"
        role="combobox"
        aria-label="Page or table"
        aria-expanded="true"
        aria-controls="found"
        aria-activedescendant={`found-${chosen}`}
        placeholder="Go to a page or a table…"
        spellcheck={false}
        value={text}
        onKeyDown={onKeyDown}
        onInput={(event) => {
          setText(event.currentTarget.value);
          choose(0);
        }}
      />
      <div id="found" role="listbox">
        {found.map(({ title, icon, href, note }, index) => (
          <a
            key={href}
            id={`found-${index}`}
            role="option"
            aria-selected={index === chosen}
            tabIndex={-1}
            href={href}
            onClick={close}
          >
            <Icon name={icon} />
            <span>{title}</span>
            <small>{note}</small>
          </a>
        ))}
      </div>
      {found.length === 0 && (
        <p class="muted">
          {directory.error?.message ?? (directory.data ? "Nothing has that name." : "Looking…")}
        </p>
      )}
    </Dialog>
  );
}
