"""Index the trigrams of goals"""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name != "sqlite":
        return
    op.execute(
        "CREATE VIRTUAL TABLE task_search "
        "USING fts5(goal_text, content=task, detail=none, columnsize=0, tokenize=trigram)"
    )
    op.execute(
        "CREATE TRIGGER task_search_insert AFTER INSERT ON task BEGIN "
        "INSERT INTO task_search (rowid, goal_text) VALUES (new.rowid, new.goal_text); END"
    )
    op.execute("INSERT INTO task_search (rowid, goal_text) SELECT rowid, goal_text FROM task")
