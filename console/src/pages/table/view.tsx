import type { View } from "../../lib/types";
import { Code } from "../../ui/code";
import { TableLinks } from "../../ui/kinds";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";

export function ViewDetails({ view }: { view: View }) {
  return (
    <div class="halves">
      <Card title="Query" actions={<TableLinks names={view.reads ?? []} />}>
        <div class="padded">
          <Code>{view.sql}</Code>
        </div>
      </Card>
      <Card title="Columns">
        <List
          rows={view.columns}
          columns={[
            { title: "Name", look: "code", cell: ({ name }) => name },
            { title: "Type", look: "code wide type", cell: ({ type }) => type },
          ]}
        />
      </Card>
    </div>
  );
}
