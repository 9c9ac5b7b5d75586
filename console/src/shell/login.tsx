import { useEffect, useState } from "preact/hooks";
import { keepToken, post } from "../lib/api";
import { useAction } from "../lib/hooks";
import { Field, Form } from "../ui/controls";
import { Notice } from "../ui/states";

export function Login({ hasExpired, done }: { hasExpired: boolean; done: () => void }) {
  const [user, setUser] = useState("");
  const [password, setPassword] = useState("");
  const action = useAction();
  useEffect(() => {
    document.title = "Sign in · tarn";
    document.querySelector("input")?.focus();
  }, []);
  const submit = () =>
    action.run(async () => {
      keepToken((await post<{ token: string }>("login", { user, password })).token);
      done();
    });
  return (
    <main class="login">
      <Form class="card" submit={submit}>
        <img src="console/icon.svg" alt="" width="44" height="44" />
        <h1>Sign in to tarn</h1>
        <p class="muted">{hasExpired ? "Your session has ended." : location.host}</p>
        <Field label="User" value={user} set={setUser} autocomplete="username" required />
        <Field
          label="Password"
          value={password}
          set={setPassword}
          autocomplete="current-password"
          secret
          required
        />
        <Notice of={action.error && { message: action.error.message }} />
        <button type="submit" class="primary" disabled={action.busy} aria-busy={action.busy}>
          Sign in
        </button>
      </Form>
    </main>
  );
}
