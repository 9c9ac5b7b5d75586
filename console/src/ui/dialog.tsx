import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Loaded, useAction, useLoad, useSettled } from "../lib/hooks";
import { Form } from "./controls";
import { Notice, Skeleton } from "./states";
import { toast } from "./toast";

export function Dialog(props: {
  label: string;
  class?: string;
  close: () => void;
  children: ComponentChildren;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    const element = dialog.current;
    element?.showModal();
    return () => {
      element?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog ref={dialog} class={props.class} aria-label={props.label} onClose={props.close}>
      {props.children}
    </dialog>
  );
}

interface AskProps {
  title: string;
  verb: string;
  danger?: boolean;
  /** Does it, and says what was done. */
  act: () => Promise<string>;
  close: () => void;
  ready?: boolean;
  children?: ComponentChildren;
}

/** Asks before an act. The focus starts on the first field, or else on Cancel. */
export function Ask({ title, verb, danger, act, close, ready = true, children }: AskProps) {
  const action = useAction();
  const submit = () =>
    action.run(async () => {
      toast(await act());
      close();
    });
  return (
    <Dialog label={title} close={close}>
      <Form submit={submit}>
        <h2>{title}</h2>
        {children}
        <Notice of={action.error} />
        <footer>
          <button type="button" onClick={close}>
            {action.busy ? "Close" : "Cancel"}
          </button>
          <button
            type="submit"
            class={danger ? "danger" : "primary"}
            disabled={!ready || action.busy}
            aria-busy={action.busy}
          >
            {verb}
          </button>
        </footer>
      </Form>
    </Dialog>
  );
}

interface ConfirmProps<T> extends Omit<AskProps, "act" | "ready"> {
  /** The same request makes the dry run and the act. */
  request: (dryRun: boolean) => Promise<T>;
  /** Changes with whatever the request depends on; null while that is incomplete. */
  input?: string | null;
  preview: (plan: T) => ComponentChildren;
  /** Whether the plan has anything to do. */
  worthwhile?: (plan: T) => boolean;
  done: (result: T) => string;
}

function DryRun<T>({ plan, preview }: { plan: Loaded<T>; preview: (plan: T) => ComponentChildren }) {
  if (plan.error) return <Notice of={plan.error} />;
  return (
    <section class="dry-run" aria-label="Dry run" aria-live="polite">
      <h3>Dry run</h3>
      {plan.data === undefined ? <Skeleton /> : preview(plan.data)}
    </section>
  );
}

/** Asks too, and lets the act go ahead only once its dry run is in sight. */
export function Confirm<T>({
  request,
  input = "",
  preview,
  worthwhile,
  done,
  children,
  ...ask
}: ConfirmProps<T>) {
  const settled = useSettled(input);
  const plan = useLoad(settled === input ? input : null, () => request(true));
  const ready = plan.data !== undefined && !plan.error && (worthwhile?.(plan.data) ?? true);
  return (
    <Ask {...ask} ready={ready} act={async () => done(await request(false))}>
      {children}
      {input !== null && <DryRun plan={plan} preview={preview} />}
    </Ask>
  );
}
