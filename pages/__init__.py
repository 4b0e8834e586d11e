"""HTML, rendered from the API's dossiers."""
