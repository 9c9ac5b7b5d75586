import { shellWord } from "../../lib/quote";
import { link } from "../../lib/route";
import { serverUrl, useSession } from "../../shell/session";
import { Code } from "../../ui/code";
import { Card } from "../../ui/layout";

/** Stands where the tables would be, until there is one. */
export function FirstSteps() {
  const { kafka, auth } = useSession();
  return (
    <Card
      title="No tables yet"
      note={auth ? "Or none that you may see." : "A topic is a table from its first record."}
    >
      <div class="first-steps">
        <div>
          <h3>Produce a record</h3>
          <Code>{`echo '{"name": "Ada", "score": 42}' |\n  kcat -P -b ${shellWord(kafka)} -t hello`}</Code>
        </div>
        <div>
          <h3>Load a file</h3>
          <Code>{`tarn load orders orders.csv \\\n  --server ${shellWord(serverUrl())}`}</Code>
        </div>
        <div>
          <h3>Copy PostgreSQL or MySQL, and keep up with it</h3>
          <a class="button primary" href={link("follow")}>
            Follow a database
          </a>
        </div>
      </div>
    </Card>
  );
}
