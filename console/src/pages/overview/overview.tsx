import { amount } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import { link } from "../../lib/route";
import { Card, Page } from "../../ui/layout";
import { Await, Empty } from "../../ui/states";
import { FirstSteps } from "../tables/first-steps";
import { Summaries } from "../tables/summaries";
import { type Concern, Concerns } from "./concerns";
import { Vitals } from "./vitals";

interface Overview {
  concerns: Concern[];
  concern_count: number;
  table_count: number;
  recent: string[];
}

export function OverviewPage() {
  const overview = useGet<Overview>("overview", 4000);
  if (overview.error?.status === 403)
    return (
      <Page title="Overview">
        <Empty icon="lock" title="The overview is about the whole node">
          <p>It needs the right to read everything.</p>
          <a class="button primary" href={link("tables")}>
            See your tables
          </a>
        </Empty>
      </Page>
    );
  return (
    <Page title="Overview" actions={<span class="muted">Up to 15 minutes, in UTC</span>}>
      <Await on={overview}>
        {({ concerns, concern_count, table_count, recent }) => (
          <>
            {table_count === 0 && <FirstSteps />}
            {table_count + concern_count > 0 && <Concerns concerns={concerns} total={concern_count} />}
            <Vitals />
            {table_count > 0 && (
              <Card
                title="Recently written"
                actions={<a href={link("tables")}>{amount(table_count, "table")}</a>}
              >
                <Summaries entries={recent.toSorted().map((name) => ({ name }))} />
              </Card>
            )}
          </>
        )}
      </Await>
    </Page>
  );
}
