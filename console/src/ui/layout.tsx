// The frames that pages are made of.
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { link } from "../lib/route";

interface PageProps {
  title: string;
  /** The list that it belongs to: its title and its place. */
  parent?: [string, string];
  badges?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, parent, badges, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · tarn`;
  }, [title]);
  return (
    <div class="page">
      <header>
        {parent && (
          <a class="crumb" href={link(parent[1])}>
            {parent[0]}
          </a>
        )}
        <h1>{title}</h1>
        {badges}
        <div class="actions">{actions}</div>
      </header>
      {children}
    </div>
  );
}

interface CardProps {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, note, actions, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="muted">{note}</span>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </section>
  );
}

/** Each is a label, a value and perhaps a note. */
export function Stats({ of }: { of: [string, ComponentChildren, ComponentChildren?][] }) {
  return (
    <dl class="stats">
      {of.map(([label, value, note]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
          {note && <dd class="note">{note}</dd>}
        </div>
      ))}
    </dl>
  );
}
