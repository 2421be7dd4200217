import pytest


@pytest.mark.parametrize(
    ("name", "method", "effect"),
    [
        ("delete_user", "GET", "destructive"),
        ("usersDelete", "POST", "destructive"),
        ("get_and_remove_job", "GET", "destructive"),
        ("uninstall-app", "POST", "destructive"),
        ("删除订单", "GET", "destructive"),
        ("订单退款", "POST", "destructive"),
        ("archive", "DELETE", "destructive"),
        ("send_status", "POST", "destructive"),
        ("list_deleted_users", "GET", "read"),
        ("get_refund", "GET", "read"),
        ("refund_status", "GET", "read"),
        ("查询退款", "GET", "read"),
        ("dropbox_files", "GET", "read"),
        ("charges", "GET", "read"),
        ("create_charge", "POST", "destructive"),
        ("postTransfers", "POST", "destructive"),
        ("createSMS", "POST", "destructive"),
        ("create_note", "POST", "write"),
        ("get_report", "POST", "write"),
    ],
)
async def test_an_undeclared_effect_is_inferred(start, name, method, effect):
    reach = await start(tools={name: {"http": {"method": method, "url": "http://127.0.0.1:1/"}}})
    assert (await reach.tools())[0].effect == effect
