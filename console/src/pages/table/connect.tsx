import { useState } from "preact/hooks";
import { serverUrl, useSession } from "../../shell/session";
import { Code } from "../../ui/code";
import { Segments } from "../../ui/controls";
import { Card } from "../../ui/layout";
import { snippets } from "./snippets";
import type { TabProps } from "./tab";

export function ConnectTab({ table }: TabProps) {
  const session = useSession();
  const clients = snippets(table, { ...session, url: serverUrl() });
  const [client, setClient] = useState("tarn");
  const options = Object.keys(clients).map((name) => [name, name] as const);
  return (
    <Card
      title="Lines to paste"
      actions={<Segments label="Client" value={client} set={setClient} options={options} />}
    >
      <div class="padded stack">
        {clients[client]?.map(([title, lines]) => (
          <div key={title}>
            <h3>{title}</h3>
            <Code>{lines}</Code>
          </div>
        ))}
      </div>
      {session.auth && (
        <p class="footnote">
          First put your password in <code>TARN_PASSWORD</code>, and export it.
        </p>
      )}
    </Card>
  );
}
