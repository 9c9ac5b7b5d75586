// The side bar, the shortcuts, and the page that the URL names.
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { useEvent } from "../lib/hooks";
import { go, link, useRoute } from "../lib/route";
import { GroupPage } from "../pages/groups/group";
import { GroupsPage } from "../pages/groups/groups";
import { JobPage } from "../pages/jobs/job";
import { JobsPage } from "../pages/jobs/jobs";
import { OverviewPage } from "../pages/overview/overview";
import { SqlPage } from "../pages/sql/sql";
import { TablePage } from "../pages/table/table";
import { TablesPage } from "../pages/tables/tables";
import { WizardPage } from "../pages/wizard/wizard";
import { Icon } from "../ui/icon";
import { Empty } from "../ui/states";
import { Toasts } from "../ui/toast";
import { Finder } from "./finder";
import { PLACES } from "./places";
import { useSession } from "./session";
import { switchTheme } from "./theme";

function Content({ route: [place, name, tab] }: { route: string[] }) {
  const [crash] = useErrorBoundary(console.error);
  if (crash)
    return (
      <Empty icon="alert" title="This page could not be shown">
        {String(crash)}
      </Empty>
    );
  switch (place) {
    case "":
      return <OverviewPage />;
    case "tables":
      return name ? <TablePage name={name} tab={tab} /> : <TablesPage />;
    case "sql":
      return <SqlPage />;
    case "jobs":
      return name ? <JobPage name={name} /> : <JobsPage />;
    case "groups":
      return name ? <GroupPage name={name} /> : <GroupsPage />;
    case "follow":
      return <WizardPage />;
    default:
      return (
        <Empty icon="search" title="There is no such page">
          <a href={link()}>Go to the overview</a>
        </Empty>
      );
  }
}

function useShortcuts(find: () => void) {
  const previous = useRef("");
  useEvent<KeyboardEvent>(window, "keydown", (event) => {
    const [target] = event.composedPath();
    const isTyping =
      target instanceof HTMLElement &&
      (target.isContentEditable || target.matches("input, select, textarea"));
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    const key = isTyping || hasModifier ? "" : event.key;
    const place = previous.current === "g" && PLACES.find((at) => at.key === key);
    previous.current = key;
    if (document.querySelector("dialog[open]")) return;
    if (place) go(place.segment);
    else if (key === "/" || (event.key === "k" && (event.ctrlKey || event.metaKey))) find();
    else return;
    event.preventDefault();
  });
}

export function Frame({ signOut }: { signOut: () => void }) {
  const route = useRoute();
  const { user, auth, version } = useSession();
  const [isFinding, setFinding] = useState(false);
  const main = useRef<HTMLElement>(null);
  const page = link(...route.slice(0, 2));
  useShortcuts(() => setFinding(true));
  // A new page takes the focus, unless a part of it has.
  useEffect(() => {
    if (!main.current?.contains(document.activeElement)) main.current?.focus();
    scrollTo(0, 0);
  }, [page]);

  return (
    <div class="frame">
      <aside>
        <a class="brand" href={link()}>
          <img src="console/icon.svg" alt="" width="26" height="26" />
          tarn
        </a>
        <button type="button" class="find" onClick={() => setFinding(true)}>
          <Icon name="search" />
          <span>Go to…</span>
          <kbd>/</kbd>
        </button>
        <nav aria-label="Main">
          {PLACES.map(({ segment, title, icon }) => (
            <a key={segment} href={link(segment)} aria-current={segment === route[0] ? "page" : undefined}>
              <Icon name={icon} />
              <span>{title}</span>
            </a>
          ))}
        </nav>
        <footer>
          <div>
            <strong>{auth ? user : location.host}</strong>
            <small>
              tarn {version} · <a href="console/notices.txt">licences</a>
            </small>
          </div>
          <button
            type="button"
            class="quiet"
            aria-label="Switch theme"
            title="Switch theme"
            onClick={switchTheme}
          >
            <Icon name="theme" />
          </button>
          {auth && (
            <button type="button" class="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
              <Icon name="leave" />
            </button>
          )}
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        <Content key={page} route={route} />
      </main>
      {isFinding && <Finder close={() => setFinding(false)} />}
      <Toasts />
    </div>
  );
}
