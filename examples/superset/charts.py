"""The lake-health dashboard: its SQL, its charts and their layout."""

from typing import Any, NamedTuple

TITLE = "Lake health"

# The demo lake's files are tiny. For a real lake, try 16 MiB.
SMALL_FILE_KIB = 2
SMALL = f"Under {SMALL_FILE_KIB} KiB"

DATASETS = {
    "lake_tables": "SELECT schema_name || '.' || table_name AS name, * FROM ducklake.tables",
    "lake_files": f"""
        SELECT schema_name || '.' || table_name AS name,
               CASE WHEN file_size_bytes < {SMALL_FILE_KIB} * 1024
                    THEN '{SMALL}' ELSE 'Larger' END AS size
        FROM ducklake.files""",
    # Each table's size at the last snapshot of each week, from every row version of its files.
    "lake_growth": """
        SELECT w.week, t.schema_name || '.' || t.table_name AS name, f.file_size_bytes
        FROM (SELECT date_trunc('week', snapshot_time) AS week, max(snapshot_id) AS id
              FROM ducklake.snapshots GROUP BY 1) w
        JOIN ducklake_data_file f
          ON f.begin_snapshot <= w.id AND (f.end_snapshot IS NULL OR w.id < f.end_snapshot)
        JOIN ducklake.tables t ON t.table_id = f.table_id""",
    "lake_commits": """
        SELECT snapshot_id AS snapshot, snapshot_time AS committed, author,
               commit_message AS message
        FROM ducklake.snapshots""",
}


class Chart(NamedTuple):
    title: str
    dataset: str
    # In twelfths of the page.
    width: int
    settings: dict[str, Any]


def metric(label: str, sql: str) -> dict[str, Any]:
    return {"expressionType": "SQL", "sqlExpression": sql, "label": label, "hasCustomLabel": True}


def number(title: str, dataset: str, sql: str) -> Chart:
    settings = {"metric": metric(title, sql), "y_axis_format": ",d", "header_font_size": 0.6}
    return Chart(title, dataset, 2, {"viz_type": "big_number_total", **settings})


KIB = metric("KiB", "sum(file_size_bytes) / 1024.0")
BARS = {
    "viz_type": "echarts_timeseries_bar",
    "orientation": "horizontal",
    "x_axis": "name",
    "x_axis_sort_asc": True,
    "show_value": True,
}
SIZE = BARS | {
    "metrics": [KIB],
    "x_axis_sort": "KiB",
    "y_axis_format": ",.1~f",
    "show_legend": False,
}
SMALL_FILES = BARS | {
    "metrics": [metric("Files", "count(*)")],
    "groupby": ["size"],
    "stack": "Stack",
    "x_axis_sort": "sum",
    "show_legend": True,
    "only_total": True,
}
GROWTH = {
    "viz_type": "echarts_area",
    "x_axis": "week",
    "metrics": [KIB],
    "groupby": ["name"],
    "stack": "Stack",
    "opacity": 0.7,
    "x_axis_time_format": "%b %-d",
    "y_axis_format": ",.1~f",
    "show_legend": True,
}
COMMITS = {
    "viz_type": "table",
    "query_mode": "raw",
    "all_columns": ["snapshot", "committed", "author", "message"],
    "order_by_cols": ['["snapshot", false]'],
    "show_cell_bars": False,
    "table_timestamp_format": "%Y-%m-%d %H:%M",
}

# Each row has a height, in Superset's units of 8 pixels.
ROWS = [
    (
        15,
        [
            number("Tables", "lake_tables", "count(*)"),
            number("Data files", "lake_tables", "sum(file_count)"),
            number("Size (KiB)", "lake_tables", KIB["sqlExpression"]),
            number("Rows in files", "lake_tables", "sum(file_record_count)"),
            number("Delete files", "lake_tables", "sum(delete_file_count)"),
            number("Snapshots", "lake_commits", "count(*)"),
        ],
    ),
    (
        41,
        [
            Chart("Growth (KiB)", "lake_growth", 7, GROWTH),
            Chart("Size by table (KiB)", "lake_tables", 5, SIZE),
        ],
    ),
    (
        38,
        [
            Chart("Latest commits", "lake_commits", 7, COMMITS),
            Chart("Small files", "lake_files", 5, SMALL_FILES),
        ],
    ),
]
CHARTS = [chart for _, charts in ROWS for chart in charts]
COLORS = {SMALL: "#FF7F44", "Larger": "#1FA8C9", "KiB": "#1FA8C9"}


def layout(chart_ids: dict[str, int]) -> dict[str, Any]:
    """The tree that Superset keeps as a dashboard's `position_json`."""
    tree: dict[str, Any] = {"DASHBOARD_VERSION_KEY": "v2"}

    def add(kind: str, name: str, parents: list[str], **meta: Any) -> list[str]:
        tree[name] = {"type": kind, "id": name, "parents": parents, "children": [], "meta": meta}
        if parents:
            tree[parents[-1]]["children"].append(name)
        return [*parents, name]

    grid = add("GRID", "GRID_ID", add("ROOT", "ROOT_ID", []))
    for index, (height, charts) in enumerate(ROWS):
        row = add("ROW", f"ROW-{index}", grid, background="BACKGROUND_TRANSPARENT")
        for chart in charts:
            id_ = chart_ids[chart.title]
            add("CHART", f"CHART-{id_}", row, chartId=id_, width=chart.width, height=height)
    return tree
