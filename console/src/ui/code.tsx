import { useRef } from "preact/hooks";
import { Icon } from "./icon";
import { toast } from "./toast";

/** Text to paste elsewhere. */
export function Code({ children }: { children: string }) {
  const block = useRef<HTMLPreElement>(null);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(children);
      toast("Copied");
    } catch {
      // Over plain HTTP, only a page on localhost has the clipboard.
      if (block.current) getSelection()?.selectAllChildren(block.current);
      toast("Selected: press Ctrl+C to copy");
    }
  };
  return (
    <div class="code-block">
      <pre ref={block}>{children}</pre>
      <button type="button" class="quiet" aria-label="Copy" title="Copy" onClick={copy}>
        <Icon name="copy" />
      </button>
    </div>
  );
}
