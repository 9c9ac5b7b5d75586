import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { Icon } from "./icon";

interface Bound<T> {
  label: string;
  value: T;
  set: (value: T) => void;
}

interface FieldProps extends Bound<string> {
  hint?: ComponentChildren;
  placeholder?: string;
  secret?: boolean;
  required?: boolean;
  autocomplete?: string;
}

export function Field({ label, value, set, hint, secret, autocomplete = "off", ...rest }: FieldProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        id={id}
        type={(secret ? "password" : "text") as "text"}
        value={value}
        onInput={(event) => set(event.currentTarget.value)}
        autocomplete={autocomplete}
        spellcheck={false}
        aria-describedby={hint ? `${id}-hint` : undefined}
        {...rest}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** Each option is a value and its label. */
type Options<T> = { options: (readonly [T, string])[] };

export function Select<T extends string>({ label, value, set, options }: Bound<T> & Options<NoInfer<T>>) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => set(event.currentTarget.value as T)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Segments<T extends string>({ label, value, set, options }: Bound<T> & Options<NoInfer<T>>) {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => set(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

export function Check({ label, value, set, bare }: Bound<boolean> & { bare?: boolean }) {
  return (
    <label class="check">
      <input type="checkbox" checked={value} onChange={(event) => set(event.currentTarget.checked)} />
      <span class={bare ? "unseen" : undefined}>{label}</span>
    </label>
  );
}

export function Filter({ label, value, set }: Bound<string>) {
  return (
    <span class="filter">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        onInput={(event) => set(event.currentTarget.value)}
      />
    </span>
  );
}

/** Whether `text` has every word of the filter, in any letter case. */
export function matcher(filter: string) {
  const wanted = filter.toLowerCase().split(/\s+/);
  return (text: string) => wanted.every((word) => text.toLowerCase().includes(word));
}

export function Form(props: { submit: () => void; class?: string; children: ComponentChildren }) {
  const onSubmit = (event: Event) => {
    event.preventDefault();
    props.submit();
  };
  return (
    <form class={props.class} onSubmit={onSubmit}>
      {props.children}
    </form>
  );
}
