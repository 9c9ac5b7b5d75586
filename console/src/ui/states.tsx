// What stands in for content that is absent, on its way, or has failed.
import type { ComponentChildren } from "preact";
import type { ApiError } from "../lib/api";
import { sentence } from "../lib/format";
import type { Loaded } from "../lib/hooks";
import type { Trouble } from "../lib/types";
import { Icon, type IconName } from "./icon";

export function Empty(props: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon name={props.icon} />
      </span>
      <h2>{props.title}</h2>
      <div>{props.children}</div>
    </div>
  );
}

export function Notice(props: { of?: Trouble | null; tone?: "bad" | "warn"; children?: ComponentChildren }) {
  if (!props.of) return null;
  return (
    <div class={`notice ${props.tone ?? "bad"}`} role={props.tone === "warn" ? "status" : "alert"}>
      <Icon name="alert" />
      <div>
        <p>{sentence(props.of.message)}</p>
        {props.of.hint && <p class="hint">{props.of.hint}</p>}
        {props.children}
      </div>
    </div>
  );
}

export function Skeleton() {
  return (
    <div class="skeleton" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}

const FAILURES: Record<number, [IconName, string]> = {
  0: ["alert", "No connection"],
  403: ["lock", "Not yours to see"],
  404: ["search", "Not found"],
};

function Failure({ error, retry }: { error: ApiError; retry: () => void }) {
  const [icon, title] = FAILURES[error.status] ?? ["alert", "This could not be loaded"];
  return (
    <div role="alert">
      <Empty icon={icon} title={title}>
        <p>{sentence(error.message)}.</p>
        <p>{error.hint}</p>
        <button type="button" onClick={retry}>
          Try again
        </button>
      </Empty>
    </div>
  );
}

/** Renders what has loaded. While the node is away, the last answer stays, and is marked as old. */
export function Await<T>({ on, children }: { on: Loaded<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = on;
  if (error && (data === undefined || error.status === 403 || error.status === 404))
    return <Failure error={error} retry={on.reload} />;
  if (data === undefined) return <Skeleton />;
  return (
    <>
      <Notice tone="warn" of={error && { message: error.message, hint: "This is the last that it said." }} />
      {children(data)}
    </>
  );
}
