"""What people read: findings in words, tables for the terminal and for papers, and the page."""
