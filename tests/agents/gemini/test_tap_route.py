def test_gemini_gets_a_base_url_only_where_that_leaves_its_login_alone(route):
    assert "GOOGLE_GEMINI_BASE_URL" not in route("gemini").environment
    settings = {".gemini/settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
    assert "GOOGLE_GEMINI_BASE_URL" in route("gemini", files=settings).environment
