"""Result files to one offline HTML page."""
