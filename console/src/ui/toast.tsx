// A line that says what has just been done.
import { useEffect, useState } from "preact/hooks";
import { useEvent } from "../lib/hooks";
import { Icon } from "./icon";

const SHOWN_MS = 6000;
const channel = new EventTarget();

export const toast = (text: string) => channel.dispatchEvent(new CustomEvent("toast", { detail: text }));

export function Toasts() {
  const [shown, show] = useState<CustomEvent<string> | null>(null);
  useEvent<CustomEvent<string>>(channel, "toast", show);
  useEffect(() => {
    const timer = shown && setTimeout(() => show(null), SHOWN_MS);
    return () => clearTimeout(timer ?? undefined);
  }, [shown]);
  return (
    <div class="toasts" role="status">
      {shown && (
        <p>
          <Icon name="check" />
          {shown.detail}
        </p>
      )}
    </div>
  );
}
