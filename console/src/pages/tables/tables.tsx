import { useMemo, useState } from "preact/hooks";
import { count } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import type { Directory } from "../../lib/types";
import { Check, Filter, matcher } from "../../ui/controls";
import { isCompanion } from "../../ui/kinds";
import { Card, Page } from "../../ui/layout";
import { usePage } from "../../ui/list";
import { Await, Empty } from "../../ui/states";
import { Dropped } from "./dropped";
import { FirstSteps } from "./first-steps";
import { Summaries } from "./summaries";

const PAGE_SIZE = 25;

function Found({ entries }: Directory) {
  const { shown, pager } = usePage(entries, PAGE_SIZE);
  if (entries.length === 0) return <Empty icon="search" title="No table has that name" />;
  return (
    <>
      <Summaries entries={shown} />
      {pager}
    </>
  );
}

function Browser({ entries }: Directory) {
  const [filter, setFilter] = useState("");
  const [withCompanions, setWithCompanions] = useState(false);
  const found = useMemo(() => {
    const matches = matcher(filter);
    return entries
      .filter(({ name, kind }) => matches(name) && (withCompanions || !isCompanion(kind)))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }, [entries, filter, withCompanions]);
  const controls = (
    <>
      <Check label="Changelogs and dead letters" value={withCompanions} set={setWithCompanions} />
      <Filter label="Filter tables" value={filter} set={setFilter} />
    </>
  );
  return (
    <Card title="Tables and views" note={count(found.length)} actions={controls}>
      <Found key={filter} entries={found} />
    </Card>
  );
}

export function TablesPage() {
  const directory = useGet<Directory>("directory", 5000);
  return (
    <Page title="Tables">
      <Await on={directory}>
        {({ entries }) => (entries.length ? <Browser entries={entries} /> : <FirstSteps />)}
      </Await>
      <Dropped />
    </Page>
  );
}
