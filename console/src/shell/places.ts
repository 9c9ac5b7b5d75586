import type { IconName } from "../ui/icon";

/** The console's main pages. `key` goes there after a "g". */
export const PLACES: { segment: string; title: string; icon: IconName; key: string }[] = [
  { segment: "", title: "Overview", icon: "overview", key: "o" },
  { segment: "tables", title: "Tables", icon: "table", key: "t" },
  { segment: "sql", title: "SQL", icon: "sql", key: "s" },
  { segment: "jobs", title: "Jobs", icon: "jobs", key: "j" },
  { segment: "groups", title: "Consumer groups", icon: "groups", key: "c" },
  { segment: "follow", title: "Follow a database", icon: "database", key: "d" },
];
