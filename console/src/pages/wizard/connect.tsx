import { useState } from "preact/hooks";
import { ApiError, get, path } from "../../lib/api";
import { useAction } from "../../lib/hooks";
import type { Trouble } from "../../lib/types";
import { Field, Form, Segments, Select } from "../../ui/controls";
import { Card } from "../../ui/layout";
import { Notice } from "../../ui/states";
import { type Connection, define, type Plan, PORTS } from "./plan";

const TLS_MODES: [string, string][] = [
  ["prefer", "If the server offers it"],
  ["require", "Required"],
  ["verify-full", "Required and verified"],
  ["disable", "Off"],
];

interface ConnectProps {
  connection: Connection;
  change: (connection: Connection) => void;
  done: (plan: Plan) => void;
}

/** A dry run would pass for a name that is taken, as a replacement. */
async function checkName(name: string) {
  const job = await get(path`jobs/${name}`).catch(() => null);
  if ((job as { name: string } | null)?.name === name)
    throw new ApiError(`there is already a job "${name}"`, "Choose another name.");
}

export function ConnectStep({ connection, change, done }: ConnectProps) {
  const action = useAction();
  const [obstacles, setObstacles] = useState<Trouble[]>([]);
  const bind = <K extends keyof Connection>(member: K) => ({
    value: connection[member],
    set: (value: Connection[K]) => change({ ...connection, [member]: value }),
  });
  const submit = () =>
    action.run(async () => {
      setObstacles([]);
      await checkName(connection.name);
      const plan = await define(connection, { dry_run: true });
      setObstacles(plan.obstacles);
      if (plan.obstacles.length === 0) done(plan);
    });
  const systems = (
    <Segments
      label="System"
      {...bind("system")}
      options={[
        ["postgres", "PostgreSQL"],
        ["mysql", "MySQL or MariaDB"],
      ]}
    />
  );
  return (
    <Form class="narrow" submit={submit}>
      <Card title="Connection" actions={systems}>
        <div class="padded form-grid">
          <Field
            label="Host"
            {...bind("host")}
            placeholder="db.example.com"
            hint="As the node reaches it."
            required
          />
          <Field label="Port" {...bind("port")} placeholder={PORTS[connection.system]} />
          <Field label="Database" {...bind("database")} required />
          <Select label="TLS" {...bind("sslmode")} options={TLS_MODES} />
          <Field label="User" {...bind("user")} required />
          <Field label="Password" {...bind("password")} secret autocomplete="new-password" />
          <Field
            label="Name"
            {...bind("name")}
            placeholder="shop"
            hint={`Of the job and its namespace: orders becomes ${connection.name || "shop"}.orders.`}
            required
          />
        </div>
        <Notice of={action.error} />
        {obstacles.map((obstacle) => (
          <Notice key={obstacle.message} of={obstacle} />
        ))}
        <footer>
          <span class="muted">This only checks the server and lists its tables.</span>
          <button type="submit" class="primary" disabled={action.busy} aria-busy={action.busy}>
            Connect
          </button>
        </footer>
      </Card>
    </Form>
  );
}
