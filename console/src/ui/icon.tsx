// Line drawings on a 16 by 16 grid.
const PATHS = {
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  table:
    "M3.5 2.5h9a1.5 1.5 0 0 1 1.5 1.5v8a1.5 1.5 0 0 1-1.5 1.5h-9A1.5 1.5 0 0 1 2 12V4a1.5 1.5 0 0 1 1.5-1.5zM2 6.2h12M6.2 6.2v7.3",
  sql: "m2.5 4 4 4-4 4M8.5 12.5h5",
  jobs: "M1.5 6h4v4h-4zM10.5 1.5h4v4h-4zM10.5 10.5h4v4h-4zM5.5 8H8m2.5-4.5H8v9h2.5",
  groups:
    "M6 7.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5zM1.5 13.5c.3-4.5 8.7-4.5 9 0M10.8 2.9a2.5 2.5 0 0 1 0 4.2M12.3 10.4c1.3.5 2.1 1.5 2.2 3.1",
  database: "M13.5 4c0 2.7-11 2.7-11 0s11-2.7 11 0v8c0 2.7-11 2.7-11 0V4m0 4c0 2.7 11 2.7 11 0",
  search: "M7 11.5a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9zm3.3-1.2 3.2 3.2",
  alert: "M8 2 1.5 13.5h13zm0 4.5v3.2m0 1.9v.1",
  check: "m3 8.5 3.3 3.3L13 4.5",
  copy: "M6 6h7.5v7.5H6zm4-2.5v-1H2.5V10h1",
  play: "M4.5 2.8v10.4L13 8z",
  pause: "M5.5 3v10m5-10v10",
  download: "M8 2.5v8M4.5 7 8 10.5 11.5 7m-9 6.5h11",
  theme: "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12zM8 2v12m0-9h5M8 8h6m-6 3h5",
  leave: "M6.5 2.5h-4v11h4M6.5 8h7m-3-3 3 3-3 3",
  key: "M5 13.5a2.75 2.75 0 1 0 0-5.5 2.75 2.75 0 0 0 0 5.5zm2-4.75 6.2-6.2M11 4.8l2 2",
  stream: "M1.5 5.5c4-4 9 4 13 0m-13 5c4-4 9 4 13 0",
  view: "M1.5 8c3-6 10-6 13 0-3 6-10 6-13 0zM8 9.7a1.7 1.7 0 1 0 0-3.4 1.7 1.7 0 0 0 0 3.4z",
  clock: "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12zm0-9.5V8l2.5 1.5",
  tag: "M2.5 2.5H8l6 6L8.5 14l-6-6zm3 3v.1",
  next: "m6 3.5 4.5 4.5L6 12.5",
  close: "m4 4 8 8m0-8-8 8",
  lock: "M3.5 7h9v6.5h-9zm2 0V5a2.5 2.5 0 0 1 5 0v2",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
