import pytest
import sqlalchemy as sa

from lendkern.db.database import fetch
from lendkern.db.tables import exclusions


def test_a_row_that_cannot_be_built_leaves_no_connection_in_the_past(database):
    def refuse(**row):
        raise TypeError

    with database.read() as reader:
        with database.write() as tx:
            tx.execute(exclusions.insert(), [{"customer_hash": text} for text in "abc"])
        with pytest.raises(TypeError) as caught:  # its traceback keeps the cursor alive
            fetch(reader, refuse, exclusions.select())
        with database.write() as tx:
            tx.execute(exclusions.delete())
        assert reader.scalar(sa.select(sa.func.count()).select_from(exclusions)) == 0, caught
