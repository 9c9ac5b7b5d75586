import type { ComponentChildren } from "preact";
import { words } from "../lib/format";

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

const TONES: [Tone, string[]][] = [
  ["good", ["running", "following", "ready", "stable", "healthy", "added", "done", "live"]],
  ["bad", ["failing", "blocked", "dropped"]],
  ["warn", ["paused", "held", "skipped", "rebalancing", "retyped", "needs_rerun"]],
  ["info", ["waiting", "loading", "refreshing", "arrived", "renamed"]],
];

export const toneOf = (state: string) => TONES.find(([, states]) => states.includes(state))?.[0] ?? "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** One of the node's words for a state, in its colour. */
export function State({ is }: { is: string }) {
  return <span class={`badge dotted ${toneOf(is)}`}>{words(is)}</span>;
}

/** A bar from 0 to 1, beside the figure that it stands for. */
export function Meter({ share, tone = "info" }: { share: number; tone?: Tone }) {
  return (
    <span class={`meter ${tone}`} aria-hidden="true">
      <i style={{ width: `${Math.min(1, share || 0) * 100}%` }} />
    </span>
  );
}
