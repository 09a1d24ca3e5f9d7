-- The contents of shop.db. To build it again: sqlite3 shop.db < shop.sql
pragma page_size = 512;

create table customers (id integer primary key, name text);
insert into customers values (1, 'Alder & Finch'), (2, 'Copper Kettle');

create table orders (id integer primary key, customer_id integer, placed date, total decimal(10, 2));
insert into orders values
    (1, 1, '2024-12-30', 99.95),
    (2, 1, '2025-01-07', 0.15),
    (3, 2, '2025-01-19', 89.25),
    (4, 1, '2025-02-14', 0.25);
